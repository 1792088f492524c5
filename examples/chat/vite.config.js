const gateway = process.env.PERDURE_GATEWAY ?? "http://127.0.0.1:8000";

export default {
  server: { proxy: { "/agents": { target: gateway }, "/runs": { target: gateway } } },
};
