import { type Files, images, inContainer } from './plan.ts';

/**
 * The steps that install firstflight. They build from `source/`, a copy of the release that rendered the Dockerfiles.
 */
const application = `WORKDIR /opt/firstflight
COPY source/package*.json ./
# Without a lock file the launcher installs nothing when it starts.
RUN npm install --omit=dev --ignore-scripts --no-audit --no-fund && rm -f package-lock.json && npm cache clean --force
COPY source/ ./
# Any user may own the data folder, so that the container can run as the owner of the keys.
RUN rm -f package-lock.json \\
 && ln -s /opt/firstflight/firstflight /usr/local/bin/firstflight \\
 && install -d -m 1777 ${inContainer.volume}
ENV HOME=${inContainer.volume} FIRSTFLIGHT_CACHE=${inContainer.volume}/cache
USER ${inContainer.uid}
WORKDIR ${inContainer.config.replace(/\/[^/]+$/, '')}
ENTRYPOINT ["tini", "--", "firstflight"]`;

/**
 * The step that installs Debian packages. tini reaps the orphans of a browser or a supervised process that has died.
 */
const debianPackages = (...packages: string[]): string => `RUN apt-get update \\
 && apt-get install -y --no-install-recommends ${['ca-certificates', 'tini', ...packages].join(' ')} \\
 && rm -rf /var/lib/apt/lists/*`;

export function dockerfiles(): Files {
  return {
    'docker/Dockerfile': `# The edge, the collector, the store's jobs and the web app.
FROM ${images.envoy} AS envoy
FROM ${images.collector} AS collector

FROM ${images.rust} AS module
WORKDIR /module
COPY source/proxy/module/ ./
RUN cargo build --release --locked

FROM ${images.node}
${debianPackages()}
COPY --from=envoy /usr/local/bin/envoy /usr/local/bin/envoy
COPY --from=collector /otelcol-contrib /usr/local/bin/otelcol-contrib
COPY --from=module /module/target/release/libfirstflight.so /usr/local/lib/firstflight/libfirstflight.so
ENV FIRSTFLIGHT_ENVOY=/usr/local/bin/envoy \\
    FIRSTFLIGHT_COLLECTOR=/usr/local/bin/otelcol-contrib \\
    FIRSTFLIGHT_MODULE=/usr/local/lib/firstflight/libfirstflight.so
${application}
CMD ["up"]
`,
    'docker/probe.Dockerfile': `# A probe agent with both browsers.
FROM ${images.node}
${debianPackages('chromium', 'firefox-esr', 'libnss3-tools')}
${application}
CMD ["probe"]
`,
  };
}
