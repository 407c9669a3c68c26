// A rate-limited server on loopback, which prints its port once it listens:
//
//   node server.js express legacy|draft-6|draft-7|draft-8 QUOTA WINDOW_MS
//   node server.js fastify default|draft QUOTA WINDOW_MS

const host = "127.0.0.1";

const frameworks = {
  async express(mode, limit, windowMs) {
    const { default: express } = await import("express");
    const { rateLimit } = await import("express-rate-limit");
    const legacyHeaders = mode === "legacy";
    const app = express();
    app.use(rateLimit({ limit, windowMs, legacyHeaders, standardHeaders: legacyHeaders ? false : mode }));
    app.post("/refunds", (_request, response) => response.json({}));
    const server = app.listen(0, host, () => console.log(server.address().port));
  },

  async fastify(mode, max, timeWindow) {
    const { default: fastify } = await import("fastify");
    const app = fastify();
    await app.register(import("@fastify/rate-limit"), { max, timeWindow, enableDraftSpec: mode === "draft" });
    app.post("/refunds", async () => ({}));
    await app.listen({ port: 0, host });
    console.log(app.server.address().port);
  },
};

const [framework, mode, quota, windowMs] = process.argv.slice(2);
await frameworks[framework](mode, Number(quota), Number(windowMs));
