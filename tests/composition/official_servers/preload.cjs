// Node loads this before a server, to make it fit for tests.
const fs = require("node:fs");
const net = require("node:net");

// server-everything listens on every interface, and has no setting for that.
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, callback) {
  return listen.call(this, Number(port), "127.0.0.1", callback);
};

// A test can then freeze or kill a server that a worker has started.
fs.appendFileSync(process.env.PID_FILE, `${process.pid}\n`);
