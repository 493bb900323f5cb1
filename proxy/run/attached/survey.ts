// Which names a team's Envoy config serves, and with which certificates.
import { isIP } from 'node:net';
import { covers } from '../../../certs/path.ts';
import { hostname } from '../../../model/config/fields.ts';
import { fieldsAt } from '../../config/fields.ts';
import { listenersOf } from '../../config/transform/bootstrap.ts';
import { ChainObstacle } from '../../config/transform/host.ts';
import { chainsReachedBy, namesIn } from '../../config/transform/matcher.ts';
import { hiddenRouting, isQuic, type NamedChain, routingOf, tlsContextOf } from '../../config/transform/routing.ts';
import { contextObstacle } from '../../config/transform/sites.ts';
import type { ServedToday, TeamConfig } from './input.ts';

/** Names that have the same certificates. */
export interface FoundSite {
  readonly names: string[];
  readonly certificates: readonly ServedToday[];
  /** The first filter chain that serves one of them. */
  readonly place: string;
}

interface Serving {
  readonly name: string;
  readonly certificates: readonly ServedToday[];
  readonly place: string;
}

function presentIn(team: TeamConfig, { chain, place }: NamedChain, notes: string[]): ServedToday[] {
  const context = tlsContextOf(chain);
  try {
    const obstacle = context && contextObstacle(context);
    if (obstacle) throw new ChainObstacle(obstacle);
    return context ? team.certificatesIn(fieldsAt(context, 'common_tls_context')) : [];
  } catch (error) {
    if (!(error instanceof ChainObstacle)) throw error;
    notes.push(`${place} is left out, since ${error.message}.`);
    return [];
  }
}

/** The certificates that serve a name. As in Envoy, an exact name beats a wildcard with the same key algorithm. */
function servingName(present: readonly ServedToday[], name: string): ServedToday[] {
  const kindOf = ({ leaf }: ServedToday): unknown => leaf.publicKey.asymmetricKeyType;
  const kinds = Map.groupBy(
    present.filter(({ names }) => covers(names, name)),
    kindOf,
  );
  return [...kinds.values()].map((alike) => alike.find(({ names }) => names.includes(name)) ?? alike[0]!);
}

/** Finds the sites, in the config's order, or only the name `wanted`. `notes` has a sentence for each thing skipped. */
export function surveySites(team: TeamConfig, wanted?: string): { sites: FoundSite[]; notes: string[] } {
  const notes: string[] = [];
  const { fixed, discovered } = listenersOf(team);
  const servings = [...fixed, ...discovered].flatMap((given): Serving[] => {
    if (isQuic(given.listener)) return [];
    const routing = routingOf(given);
    const hidden = hiddenRouting(routing);
    if (hidden) return (notes.push(`${given.place} is left out, since ${hidden}.`), []);
    const mentioned = new Set(namesIn(routing.matcher).map((name) => name.replace(/^_any\./, '*.')));
    const reached = new Map<string, string[]>();
    /** The chains that a name reaches. A wildcard is looked up as a subdomain that no chain lists. */
    const reachedBy = (name: string): string[] => {
      if (!reached.has(name)) reached.set(name, chainsReachedBy(routing.matcher, name.replace('*', '_any')));
      return reached.get(name)!;
    };
    const ways = [...mentioned].flatMap((name) => reachedBy(name).map((chain) => ({ name, chain })));
    const waysTo = Map.groupBy(ways, ({ chain }) => chain);
    return routing.chains.flatMap((chain) => {
      const present = presentIn(team, chain, notes);
      const certified = present.flatMap(({ names }) => names);
      const wildcards = certified.filter((name) => name.startsWith('*.'));
      const below = (waysTo.get(chain.name) ?? []).map(({ name }) => name).filter((name) => covers(wildcards, name));
      const leadsHere = (name: string): boolean => reachedBy(name).includes(chain.name);
      const names = [...new Set(wanted === undefined ? [...certified, ...below] : [wanted])].filter(
        (name) => leadsHere(name) && covers(certified, name) && !isIP(name) && hostname.safeParse(name).data === name,
      );
      if (present.length > 0 && certified.length === 0) {
        notes.push(
          `${chain.place} is left out, since its certificate has no subject alternative name, without which no browser ` +
            'takes it. Have it issued again with the host name among those.',
        );
      } else if (names.length === 0 && present.length > 0 && wanted === undefined) {
        notes.push(`${chain.place} is left out, since no subject alternative name of its certificates leads to it.`);
      }
      return names.map((name) => ({ name, certificates: servingName(present, name), place: chain.place }));
    });
  });
  const firsts = [...Map.groupBy(servings, ({ name }) => name).values()].map(([first]) => first!);
  const alike = Map.groupBy(firsts, ({ certificates }) => certificates.map(({ leaf }) => leaf.fingerprint256).join());
  const sites = [...alike.values()].map((group) => ({ ...group[0]!, names: group.map(({ name }) => name) }));
  return { sites, notes };
}
