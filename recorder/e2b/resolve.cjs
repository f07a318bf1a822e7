// Resolves the host names of Stepwind's sandboxes to loopback.
'use strict';

const dns = require('dns');

const { lookup } = dns;
dns.lookup = (host, ...rest) => lookup(String(host).endsWith('.e2b.localhost') ? '127.0.0.1' : host, ...rest);
// Its symbols tell util.promisify what it returns.
for (const symbol of Object.getOwnPropertySymbols(lookup)) dns.lookup[symbol] = lookup[symbol];
