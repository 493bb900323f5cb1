// Notices a load balancer that hides the visitors' addresses. The split is by address, so it then means nothing.

/** How many of an edge's newest ClientHellos are judged. */
export const addressWindow = 2000;
const leastConnections = 500;
const few = 8;
const nearlyAll = 0.9;
/** With more distinct addresses than this, the cause is a flood from one machine among visitors, and no balancer. */
const mostAddresses = 50;

/** `counts` has the connections from each address. Gives the finding and its remedy, if there is one. */
export function describeFewAddresses(counts: readonly number[]): string | undefined {
  const sum = (some: readonly number[]): number => some.reduce((total, count) => total + count, 0);
  const busiest = counts.toSorted((a, b) => b - a).slice(0, few);
  const share = sum(busiest) / sum(counts);
  if (sum(counts) < leastConnections || counts.length > mostAddresses || share < nearlyAll) return undefined;
  const addresses = busiest.length === 1 ? 'one address' : `${busiest.length} addresses`;
  return (
    `${Math.floor(share * 100)}% of recent visitors came from ${addresses}. If that is a load balancer, the split is of ` +
    'its addresses and not of your visitors: have it send the PROXY protocol, and set edge.proxy_protocol.'
  );
}
