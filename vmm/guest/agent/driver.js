// Runs a session's Node steps in one global scope, as the REPL would.
//
// Requests are lines of JSON on descriptor 3, and answers go to descriptor 4.
// Code goes through the inspector, whose REPL mode allows top-level await and
// lets a later step declare a name again. A request with cell_env is a notebook's
// cell, whose last value and errors go to a file of results, a line of JSON each.
'use strict';

const fs = require('fs');
const { Session } = require('inspector');
const { createRequire, stripTypeScriptTypes } = require('module');
const net = require('net');
const path = require('path');
const readline = require('readline');
const { pathToFileURL } = require('url');
const util = require('util');
const vm = require('vm');

const MAX_TEXT = 64 << 10;

const inspector = new Session();
inspector.connect();
const post = util.promisify(inspector.post.bind(inspector));

/** The step under way: `end` finishes it with an exit code. */
let step = null;

const requireHere = () => createRequire(path.join(process.cwd(), 'step.js'));

/** What evaluated code needs from this file. */
const bridge = {
  /** @param {string} name */
  load(name) {
    let resolved = name;
    try {
      resolved = requireHere().resolve(name);
    } catch {
      // Leave the error, or a package that only import can find, to import.
    }
    return import(path.isAbsolute(resolved) ? pathToFileURL(resolved).href : resolved);
  },
};
Object.defineProperty(globalThis, '__stepwind', { value: bridge });

const IMPORT = /\bimport(?=\s*\()|(?<=^|;)[ \t]*import\s+(?:([\w$*{},\s]+?)\s+from\s*)?(['"][^'"\n]+['"]);?/gm;

/**
 * Returns what stands for one match of IMPORT, on the same number of lines.
 * @param {string} whole
 * @param {string | undefined} clause
 * @param {string | undefined} name
 * @returns {string}
 */
function loaderFor(whole, clause = '', name) {
  if (name === undefined) return '__stepwind.load';
  const module = `await __stepwind.load(${name})`;
  const parts = (clause.match(/\{[^}]*\}|[^,\s][^,]*/g) ?? []).map((part) => {
    if (part.startsWith('*')) return `const ${part.trim().split(/\s+/).pop()} = ${module};`;
    if (part.startsWith('{')) return `const ${part.replace(/\s+as\s+/g, ': ')} = ${module};`;
    return `const { default: ${part} } = ${module};`;
  });
  return (parts.join(' ') || `void ${module};`).replace(/\n/g, ' ') + whole.replace(/[^\n]/g, '');
}

/**
 * Rewrites imports, which the inspector cannot evaluate, as calls to the bridge.
 * A match is in a string or a comment if the source parses with nonsense in its place.
 * @param {string} source
 * @returns {string}
 */
function withoutImports(source) {
  const isText = (offset) => {
    const probe = source.replace(IMPORT, (whole, clause, name, at) => (at === offset ? '@' : loaderFor(whole, clause, name)));
    try {
      new vm.Script(`(async () => {${probe}\n})`);
      return true;
    } catch {
      return false;
    }
  };
  return source.replace(IMPORT, (whole, clause, name, at) => (source[at - 1] === '.' || isText(at) ? whole : loaderFor(whole, clause, name)));
}

/**
 * Evaluates source so that an interrupt can break into a loop.
 * @param {string} source
 * @param {string} name
 * @returns {Promise<object>}
 */
function evaluate(source, name) {
  const expression = `${source}\n//# sourceURL=<${name.replace(/\s/g, '-')}>`;
  bridge.call = () => post('Runtime.evaluate', { expression, replMode: true, awaitPromise: true, objectGroup: 'step' });
  return vm.runInThisContext('__stepwind.call()', { breakOnSigint: true, filename: __filename });
}

/**
 * Returns the value that the inspector's description stands for, boxed so that it is not awaited.
 * @param {object} remote
 * @returns {Promise<[unknown]>}
 */
async function valueOf({ objectId, value, unserializableValue }) {
  const self = await post('Runtime.evaluate', { expression: '__stepwind', objectGroup: 'step' });
  await post('Runtime.callFunctionOn', {
    objectId: self.result.objectId,
    functionDeclaration: 'function (value) { this.box = [value]; }',
    arguments: [{ objectId, value, unserializableValue }],
  });
  return bridge.box;
}

/**
 * @param {string} source
 * @returns {string}
 */
function withoutTypes(source) {
  if (!stripTypeScriptTypes) throw new Error(`TypeScript needs Node 22.13 or later, and the sandbox has ${process.version}`);
  const { emitWarning } = process;
  process.emitWarning = () => {}; // that the function is experimental
  try {
    return stripTypeScriptTypes(source);
  } finally {
    process.emitWarning = emitWarning;
  }
}

/** @param {{code: string, name: string, dialect?: string}} request */
async function execute(request) {
  const source = fs.readFileSync(request.code, 'utf8');
  const reply = await evaluate(withoutImports(request.dialect === 'typescript' ? withoutTypes(source) : source), request.name);
  const [value] = await valueOf(reply.exceptionDetails?.exception ?? reply.result);
  if (reply.exceptionDetails) throw value;
  const settled = util.types.isPromise(value) ? await value : value;
  // File operations with callbacks belong to the step. Timers and servers do not hold it up.
  do await new Promise(setImmediate);
  while (process.getActiveResourcesInfo?.().some((kind) => /^(FSReq|CloseReq)/.test(kind)));
  return [settled];
}

/** @param {unknown} error */
function report(error) {
  const ours = (line) => /^\s+at /.test(line) && (line.includes(__filename) || /\bnode:(vm|inspector|internal\/util)\b|new Promise/.test(line));
  const text = util.inspect(error).split('\n').filter((line) => !ours(line));
  const traceback = `Uncaught ${text.join('\n')}`;
  if (!step?.results) console.error(traceback);
  else addResult({ error: { name: String(error?.name ?? 'Error'), value: String(error?.message ?? util.inspect(error)), traceback } });
}

/** @param {object} result */
function addResult(result) {
  fs.appendFileSync(step.results, `${JSON.stringify(result)}\n`);
}

/** @param {unknown} value */
function show(value) {
  if (!step.results) return console.log(util.inspect(value));
  const result = { type: 'value', last: true, text: (typeof value === 'string' ? value : util.inspect(value)).slice(0, MAX_TEXT) };
  try {
    if (JSON.stringify(value).length < MAX_TEXT) result.json = value;
  } catch {
    // Its text stands for a value that is not plain data.
  }
  return addResult(result);
}

/**
 * Sets variables, and returns the values that they had.
 * @param {string} pairs
 * @returns {[string, string | undefined][]}
 */
function setVariables(pairs = '') {
  return pairs.split('\0').map((pair) => /^([^=]+)=([^]*)/.exec(pair)).filter(Boolean).map(([, key, value]) => {
    const old = process.env[key];
    process.env[key] = value;
    return [key, old];
  });
}

/**
 * Points descriptor 1 or 2 at a pipe. Node has no dup2, but open takes the lowest free number.
 * @param {number} fd
 * @param {string} pipe
 */
function attach(fd, pipe) {
  fs.closeSync(fd);
  fs.openSync(pipe, fs.constants.O_WRONLY);
}

/** @param {{token: string, cd: string, stdout: string, stderr: string, code: string, name: string}} request */
function run(request) {
  attach(1, request.stdout);
  attach(2, request.stderr);
  setVariables(request.env);
  const replaced = setVariables(request.cell_env);
  if (fs.existsSync(request.cd)) process.chdir(request.cd);
  const current = {
    results: 'cell_env' in request ? request.results : null,
    end(exitCode) {
      if (step !== current) return;
      step = null;
      for (const [key, value] of replaced) {
        if (value === undefined) delete process.env[key];
        else process.env[key] = value;
      }
      process.exitCode = undefined;
      inspector.post('Runtime.releaseObjectGroup', { objectGroup: 'step' });
      fs.writeSync(4, `${request.token} ${exitCode}\n`);
    },
  };
  step = current;
  execute(request).then(
    ([value]) => {
      if (value !== undefined && step === current) show(value);
      current.end(Number(process.exitCode ?? 0));
    },
    (error) => {
      if (step === current) fail(error);
    },
  );
}

/** @param {unknown} error */
function fail(error) {
  report(error);
  step?.end(1);
}

Object.defineProperty(globalThis, 'require', {
  configurable: true,
  get: requireHere,
  set: (value) => Object.defineProperty(globalThis, 'require', { value, writable: true }),
});
process.argv.length = 1;
process.on('uncaughtException', fail);
process.on('SIGINT', () => step?.end(130));
// Node picks a kind of stream on first use, and now it picks plain blocking writes.
void process.stdout;
void process.stderr;
fs.writeSync(4, 'ready\n');
readline.createInterface({ input: new net.Socket({ fd: 3, writable: false }) }).on('line', (line) => run(JSON.parse(line)));
