// What a virtual machine must do, on an image that has little more than a shell.
'use strict';

const assert = require('assert/strict');
const { Sandbox } = require('e2b');

async function main() {
  const slowly = { requestTimeoutMs: 600_000, timeoutMs: 3_600_000 };
  const box = await Sandbox.create(slowly);
  await box.files.write('a/b.txt', 'text', { metadata: { kind: 'note' } });
  const cat = await box.commands.run('cat a/b.txt; sudo bash -c \'echo " $UID"\'; echo $UID; cat', { ...slowly, background: true, stdin: true });
  const [fork] = await box.fork(slowly);
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, 'text 0\n1000\n');
  assert.deepEqual((await fork.commands.list()).map(({ pid }) => pid), [cat.pid]);
  assert.deepEqual((await fork.files.getInfo('a/b.txt')).metadata, { kind: 'note' });
  await Promise.all([box.kill(), fork.kill()]);
}

main();
