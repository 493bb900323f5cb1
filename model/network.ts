/** The values of `handshakes.network`, from the nearest to the farthest. Each includes its lower bound. */
export const networkClasses = ['0-10ms', '10-40ms', '40-100ms', '100-250ms', '250-500ms', '500ms+'] as const;
