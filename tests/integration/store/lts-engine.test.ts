import { test } from 'node:test';
import { passesOn, sqlTests } from '../../support/other-engine.ts';

for (const file of sqlTests) test(`${file} passes on ClickHouse 26.3 LTS`, () => passesOn('lts', file));
