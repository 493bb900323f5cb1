// Reads a team's Kubernetes resources as people save them: a List, several documents, or JSON.
import { LineCounter, parseAllDocuments } from 'yaml';
import type { z } from 'zod';
import { InputError, messageOf } from '../../../model/errors.ts';
import {
  envoyGatewayApi,
  type EnvoyProxy,
  envoyProxySchema,
  type Gateway,
  gatewayApi,
} from '../../../model/gateway.ts';
import { type GatewayClass, gatewayClassSchema, gatewaySchema } from '../../../model/gateway.ts';
import { printable } from '../../../model/text.ts';
import { isMessage } from '../fields.ts';
import type { Message } from '../model.ts';

export const saveCommand = 'kubectl get gatewayclass,gateway,envoyproxy -A -o yaml';

export interface Resources {
  readonly file: string;
  readonly classes: readonly GatewayClass[];
  readonly gateways: readonly Gateway[];
  readonly proxies: readonly EnvoyProxy[];
  /** Those of any other kind. */
  readonly others: readonly Message[];
}

function documentsIn(file: string, text: string): unknown[] {
  const lineCounter = new LineCounter();
  return parseAllDocuments(text, { lineCounter, prettyErrors: false, merge: true, uniqueKeys: false }).map(
    (document) => {
      const [error] = document.errors;
      if (error)
        throw new InputError(
          printable(`${file}:${lineCounter.linePos(error.pos[0]).line}: ${error.message.slice(0, 200)}`),
        );
      try {
        // To Kubernetes, a field that is null is one that is left out.
        return document.toJS({ reviver: (_, value) => value ?? undefined }) as unknown;
      } catch (cause) {
        throw new InputError(`${file}: ${messageOf(cause)}`);
      }
    },
  );
}

/** The items of a list such as GatewayList, which the API server itself gives, may leave their kind to the list. */
function itemsOf(value: unknown): Message[] {
  if (Array.isArray(value)) return value.flatMap(itemsOf);
  if (!isMessage(value)) return [];
  if (!Array.isArray(value.items)) return [value];
  const implied = { apiVersion: value.apiVersion, kind: String(value.kind).replace(/List$/, '') };
  return value.items.flatMap(itemsOf).map((item) => ({ ...implied, ...item }));
}

export function parseResources(file: string, text: string): Resources {
  const all = documentsIn(file, text).flatMap(itemsOf);
  const taken = new Set<Message>();
  function ofKind<Schema extends z.ZodType>(group: string, kind: string, schema: Schema): z.output<Schema>[] {
    const found = all.filter((one) => one.kind === kind && String(one.apiVersion).startsWith(`${group}/`));
    return found.map((one) => {
      const { data, error } = schema.safeParse(one);
      taken.add(one);
      if (!error) return data;
      const [{ path, message }] = error.issues as [z.core.$ZodIssue];
      const name = String(isMessage(one.metadata) ? one.metadata.name : '').slice(0, 80);
      throw new InputError(printable(`${file}: ${kind} ${name}: ${path.join('.')}: ${message}`));
    });
  }
  return {
    file,
    classes: ofKind(gatewayApi, 'GatewayClass', gatewayClassSchema),
    gateways: ofKind(gatewayApi, 'Gateway', gatewaySchema),
    proxies: ofKind(envoyGatewayApi, 'EnvoyProxy', envoyProxySchema),
    others: all.filter((one) => !taken.has(one)),
  };
}
