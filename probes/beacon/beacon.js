// firstflight's beacon: reports this page's Navigation Timing once. It reads no URL, cookie or storage.
/* global addEventListener, document, navigator, performance, setTimeout, window, SAMPLE_PERCENT */
(function () {
  var once = '__firstflight';
  if (window[once] || window.top !== window || !navigator.sendBeacon || !performance.getEntriesByType) return;
  window[once] = true;
  // A page that is prepared ahead of a click keeps nobody waiting.
  if (document.prerendering || Math.random() * 100 >= SAMPLE_PERCENT) return;
  var sent = false;

  function report() {
    var entry = performance.getEntriesByType('navigation')[0];
    if (sent || !entry || entry.activationStart > 0) return;
    sent = true;
    var body = {};
    'fetchStart workerStart connectStart secureConnectionStart connectEnd responseStart loadEventStart transferSize responseStatus'
      .split(' ')
      .forEach(function (name) {
        body[name] = entry[name];
      });
    (entry.serverTiming || []).forEach(function (metric) {
      if (metric.name === 'ff-connection') body.connection = metric.description;
    });
    // This goes over the page's own connection. A fetch without credentials would cost a second handshake.
    navigator.sendBeacon(window.location.origin + '/.well-known/firstflight/beacon', JSON.stringify(body));
  }

  // Visitors who give up count too, or the slowest pages would be missing.
  addEventListener('pagehide', report);
  if (document.readyState === 'complete') setTimeout(report);
  else addEventListener('load', setTimeout.bind(window, report, 0));
})();
