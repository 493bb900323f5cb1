// Whether a client is a television, or a box that feeds one. ua-parser-js knows few makes, and takes an Android box for
// a tablet.

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join('|'), 'i');

/** Words that only a television's string has. */
export const television = anyOf(
  /(hbb|smart|google|android|apple|fire|opera|net|philips|mi|ip|d|\b|_)[ _-]?tv(os|box|browser|\d*(?![a-z]))/,
  // Makers' platforms, and the browsers that are built into sets.
  /\b(web0s|andr0id|netcast|bravia|viera|aquos-?browser|vidaa|roku|crkey|chromecast|smartcast|mibox|whaleos|titanos)/,
  /\b(ce-html|omi\/|vewd|espial|netrange|sraf|cobalt\/|aft[a-z0-9]{1,8}( build|\)))/,
  /\b(fvc\/|hybridcast|inettv|antgalio|ant_?galio|zeasn|foxxum|coolita|tivo|mag[2-5]\d\d\b|stbapp|tvbro|dlnadoc)/,
  /(?<![a-z])(stb|set-?top|uhd|ott)(?![a-z])/,
);

/** Android TV is released from branches of its own, whose build ids have a T in second place. */
const televisionBuild = /Build\/[N-Z]T[A-Z][A-Z\d]\.\d{6}/;

/** Makers of nothing but boxes and projectors, and the chips in those. Their browsers may call themselves mobile. */
const boxMaker = anyOf(
  /beelink|mecool|tanix|ugoos|vontar|transpeed|magicsee|minix|zidoo|dune ?hd|formuler|rombica|nexbox|homatics|\bwetek/,
  /xgimi|jmgo|dangbei|nebula|wanbo|sunvell|egreat|himedia|zappiti|probox|tronsmart|invin|eltex|sagemcom|technicolor/,
  /amlogic|\bs9[01][25][wxy]?\d?\b|\brk3(229|318|328|528)|mstar|\bm[st]t?(58|96)\d\d|\brtd?[12]\d{3}|\bhi37\d\d/,
  /^\s*(h96|t95|x88|mxq|a95x|hk1|m8s|mx9|mx10|x96[ _]?(max|mini|air|mate|q))(?!\d)|nexus player|projector/,
);

/**
 * Signs of a TV in the model name of a device that is no phone. TVs are named after their screen size, and no tablet's
 * is over 15 inches.
 */
const setModel = anyOf(
  /(?<!x)box|stick|dongle|player|receiver|\bhome\b|smart(?![ _-]?(tab|pad|phone))|tv|dvb|hdr|[qo]led|lcd|(720|1080)p/,
  /(?<![a-z\d])([248]k|[fu]?hd\d*r|fhd|led)(?![a-z])|\d[248]k\b/,
  /(?<![\d.])(24|32|39|40|42|43|49|50|55|58|65|75)[a-z]{1,6}-?\d/,
  /\b(tx[1-9]s?|km[1-9]|x9[2-9]|t9|a5x|gt-?king|gt1|neo-?[xuz]\d)\b/,
  // Makers of sets that sell few tablets, if any.
  /hisense|skyworth|konka|changhong|coocaa|vestel|grundig|\bkivi|\bbbk|\bsharp|sceptre|vizio|funai|\bcvte/,
);

/** The part of an Android string between the version and the build id, less the language. */
function androidModel(text: string): string {
  const [, model = ''] = /Android[^;)]{0,20};([^)]{0,120}?)(?: ?Build\/|\)|$)/.exec(text) ?? [];
  return model.replace(/ ([a-z]{2}[_-][a-z]{2}|wv|U|rv:[\d.]+)(;|$)/gi, '');
}

export function isTelevision(text: string, posesAsBrowser: boolean): boolean {
  if (television.test(text) || televisionBuild.test(text)) return true;
  const model = androidModel(text);
  // An app's own string does not say whether the device is a phone.
  const isNoPhone = posesAsBrowser && !/Mobile|Opera Mini|UCWEB/.test(text);
  return boxMaker.test(model) || (isNoPhone && !/tab|pad/i.test(model) && setModel.test(model));
}
