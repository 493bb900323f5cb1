import { Option } from 'commander';
import { parsedAs } from '../context.ts';

const image = parsedAs('an image name without a tag, such as registry.example.com/firstflight', (text) =>
  /^([\w.-]+:\d+\/)?[a-z0-9][a-z0-9._/-]*$/.test(text) ? text : undefined,
);

export const imageOption = (description: string): Option =>
  new Option('--image <name>', description).argParser(image).default('firstflight');
