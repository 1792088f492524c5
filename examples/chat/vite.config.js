const gateway = {
  target: process.env.PERDURE_GATEWAY ?? "http://127.0.0.1:8000",
  configure(proxy) {
    // Without this, a stream that the gateway breaks off stays open in the browser.
    proxy.on("proxyRes", (upstream, _request, response) => upstream.on("error", () => response.destroy()));
  },
};

export default { server: { proxy: { "/agents": gateway, "/runs": gateway } } };
