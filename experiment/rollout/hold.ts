/** How long a hold lasts before it is posted. A shorter one may pass by itself, as when edges renew seconds apart. */
export const passingHoldMs = 120_000;
