import { test } from 'node:test';
import { faultSuite } from '../../support/fault-suite.ts';

test('damaged parts, a reload and an upgrade fail no request, and every connection is stored once', (t) =>
  faultSuite(t, { reloads: 1, perSecond: 5 }));
