import { test } from 'node:test';
import { faultSuite } from '../../support/fault-suite.ts';

test('damaged and killed parts, twenty reloads and an upgrade fail no request, and lose no record', (t) =>
  faultSuite(t, { reloads: 20, perSecond: 40, kills: true }));
