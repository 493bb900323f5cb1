import { test } from 'node:test';
import { moreSqlTests, passesOn, sqlTests } from '../../support/other-engine.ts';

for (const file of moreSqlTests) test(`${file} passes on ClickHouse 26.3 LTS`, () => passesOn('lts', file));
for (const file of [...sqlTests, ...moreSqlTests])
  test(`${file} passes on ClickHouse 26.11`, () => passesOn('newest', file));
