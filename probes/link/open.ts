import { linkTool } from '../../infra/tools/links.ts';
import type { Toolbox } from '../../infra/tools/toolbox.ts';
import { CheckError } from '../../model/errors.ts';
import { Link, LinkUnavailableError } from './link.ts';
import { type NetworkProfile, networkProfiles } from './profiles.ts';

export async function openLink(toolbox: Toolbox, profile: NetworkProfile): Promise<Link> {
  if (process.platform !== 'linux') throw new LinkUnavailableError('emulating a network needs Linux');
  return Link.open(await toolbox.ensure(linkTool), profile);
}

const explain = ({ message, hint }: CheckError): string => [message.replace(/\.?$/, '.'), hint].join(' ').trim();

/** Where no link can be had, says why and gives undefined. The caller then measures the real network, as such. */
export async function tryOpenLink(
  toolbox: Toolbox,
  profile: NetworkProfile,
  progress: (message: string) => void,
): Promise<Link | undefined> {
  try {
    const link = await openLink(toolbox, profile);
    link.watch(progress);
    return link;
  } catch (error) {
    if (!(error instanceof CheckError)) throw error;
    progress(`Measuring the real network, not ${profile.name}: ${explain(error)}`);
    return undefined;
  }
}

/** Why a link cannot be opened here. Installs nothing, so it knows only once the link program is built. */
export async function linkObstacle(toolbox: Toolbox): Promise<string | undefined> {
  const program = await toolbox.find(linkTool);
  if (program === undefined) return linkTool.obstacle(toolbox);
  try {
    await (await Link.open(program, networkProfiles.fibre)).close();
    return undefined;
  } catch (error) {
    if (error instanceof CheckError) return explain(error);
    throw error;
  }
}
