// Drives the JavaScript SDKs. It runs under `stepwind e2b`, and finds everything by host name.
'use strict';

delete process.env.E2B_API_URL;
delete process.env.E2B_SANDBOX_URL;

const assert = require('assert/strict');
const { Sandbox } = require('@e2b/code-interpreter');

async function main() {
  const box = await Sandbox.create({ timeoutMs: 3_600_000 });
  await box.files.write([{ path: 'site/a.txt', data: 'one' }, { path: 'site/b.txt', data: 'two' }]);
  assert.equal((await box.commands.run('cat site/*')).stdout, 'onetwo');

  let noticed;
  const change = new Promise((resolve) => (noticed = resolve));
  const watcher = await box.files.watchDir('site', noticed);
  await box.files.remove('site/b.txt');
  assert.equal((await change).name, 'b.txt');
  await watcher.stop();

  const server = `const server = require('http').createServer((_, reply) => reply.end('up'));
    await new Promise((resolve) => server.listen(3000, resolve)); process.env.WHO`;
  assert.equal((await box.runCode(server, { language: 'js', envs: { WHO: 'me' } })).text, 'me');
  assert.equal(await (await fetch(`https://${box.getHost(3000)}`)).text(), 'up');
  assert.equal((await box.runCode('missing', { language: 'js' })).error.name, 'ReferenceError');
  const typed = await box.runCode('const n: number = 2; n', { language: 'ts' });
  assert.match(typed.text ?? typed.error.value, /^2$|needs Node 22/);

  const sleeper = await box.commands.run('sleep 600', { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), { exitCode: -1 });
  await box.kill();
  assert.equal(await box.isRunning(), false);
}

main();
