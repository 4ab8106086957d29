// Checks for the Node scenarios.
const assert = require('node:assert/strict');

function fail(error) {
  console.error(error);
  process.exit(1);
}

exports.url = process.env.URL;
exports.same = assert.deepEqual;
exports.rejects = assert.rejects;

// A driver that waits on a closed socket lets Node run out of work, which must not count as a pass.
exports.scenario = (work) => {
  process.on('uncaughtException', fail);
  process.on('beforeExit', () => fail(new Error('a call to the server never returned')));
  work().then(() => process.exit(0), fail);
};
