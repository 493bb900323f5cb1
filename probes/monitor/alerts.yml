# Prometheus rules for the /metrics of firstflight's probe agents and web app. Scrape either or both.
groups:
  - name: firstflight-probes
    rules:
      # An agent and the web app may both report a journey.
      - record: firstflight:journey:success
        expr: min by (region, target, journey, browser, network, device, arm) (probe_success{probe="journey"})

      # Fires when a journey has failed for 5 minutes somewhere. Each site and journey has one alert, which names the
      # step.
      - alert: FirstflightJourneyFailing
        # One alert, in however many regions, browsers and arms it fails. Each of them must have failed for the whole
        # five minutes, which `for` would not demand. The step is no label, since a new one would start a new alert.
        expr: >-
          count by (target, journey) (
            firstflight:journey:success == 0
            and max_over_time(firstflight:journey:success[5m]) == 0
            and firstflight:journey:success offset 5m == 0
          )
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.journey }} fails
            {{- with printf "topk(1, count by (step) (firstflight_journey_failed_step{target=%q,journey=%q}))" $labels.target $labels.journey | query }}
            at step {{ . | first | label "step" }}{{ end }}
          description: >-
            It fails in
            {{- range printf "firstflight:journey:success{target=%q,journey=%q} == 0" $labels.target $labels.journey | query | sortByLabel "browser" | sortByLabel "region" | sortByLabel "arm" }}
            [{{ .Labels.region }} {{ .Labels.browser }}
            {{- with .Labels.network }}{{ if ne . "real" }} {{ . }}{{ end }}{{ end }}
            {{- with .Labels.device }}{{ if ne . "real" }} {{ . }}{{ end }}{{ end }}
            {{- with .Labels.arm }} {{ . }}{{ end }}]{{ end }}

      - record: firstflight:full_page_tls:median_seconds
        expr: >-
          max by (region, target, journey, browser, network, device, arm)
          (firstflight_page_tls_median_seconds{handshake="full"})

      # Fires when, for 15 minutes, a probe's median full handshake is 1.5 times its past day's, and 10 ms more.
      - alert: FirstflightHandshakeSlower
        # Against the same series' past day. The 10 ms keep a nearby probe's noise from alerting.
        expr: >-
          firstflight:full_page_tls:median_seconds
          > 1.5 * quantile_over_time(0.5, firstflight:full_page_tls:median_seconds[1d] offset 30m)
          and firstflight:full_page_tls:median_seconds
          > 0.01 + quantile_over_time(0.5, firstflight:full_page_tls:median_seconds[1d] offset 30m)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Full handshakes from {{ $labels.region }} take {{ $value | humanizeDuration }}, over 1.5 times the usual'

      # Fires when an expected region has stored nothing for 15 minutes.
      - alert: FirstflightRegionSilent
        expr: >-
          max by (region) (firstflight_region_expected)
          unless on (region) (time() - firstflight_region_last_seen_timestamp_seconds < 600)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'No probe result from {{ $labels.region }} has reached the store for 15 minutes'

      # Fires when one agent, browser or check has been silent for 10 minutes, in a region that still reports.
      - alert: FirstflightProbeSilent
        # One agent among several in a region, or one browser of an agent. A wholly silent region has the alert above.
        expr: >-
          count by (region, target) (firstflight_probe_silent)
          and on (region) (time() - firstflight_region_last_seen_timestamp_seconds < 600)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Some results for {{ $labels.target }} no longer come from {{ $labels.region }}; the Monitor page says which'

      # Fires when a running agent has ended no visit for 15 minutes.
      - alert: FirstflightAgentStalled
        expr: time() - firstflight_agent_last_activity_timestamp_seconds > 900
        labels: { severity: warning }
        annotations:
          summary: 'The agent in {{ $labels.region }} runs, but has ended no visit for 15 minutes'

  - name: firstflight-certificates
    rules:
      # Each key has its own series. The share of the lifetime keeps a six-day certificate from alerting all the time.
      # Fires when a chain has under 14 days left, and under a quarter of its life.
      - alert: FirstflightCertificateExpiring
        expr: >-
          min by (target, key) (probe_ssl_earliest_cert_expiry - time()
          < clamp_max(firstflight_certificate_lifetime_seconds / 4, 14 * 86400))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The {{ $labels.key }} chain of {{ $labels.target }} is near its expiry'

      # Fires when a chain has under 3 days left, and under a twelfth of its life.
      - alert: FirstflightCertificateExpiring
        expr: >-
          min by (target, key) (probe_ssl_earliest_cert_expiry - time()
          < clamp_max(firstflight_certificate_lifetime_seconds / 12, 3 * 86400))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'The {{ $labels.key }} chain of {{ $labels.target }} is about to expire, or has'

      # Fires when a check has failed for 5 minutes.
      - alert: FirstflightCertificateCheckFailing
        # An agent and the web app may both report a check.
        expr: min by (probe, region, target, arm, address, key) (probe_success{probe="certificate"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'The {{ $labels.key }} check of {{ $labels.target }} fails from {{ $labels.region }}'

      # Fires when a key that was served within the last day has been refused for 15 minutes.
      - alert: FirstflightCertificateWithdrawn
        expr: >-
          min by (region, target, arm, address, key)
          (firstflight_certificate_offered == 0 and max_over_time(firstflight_certificate_offered[1d]) == 1)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.target }} has stopped serving its {{ $labels.key }} certificate'

      # Fires when the edge has refused new certificate files for 5 minutes.
      - alert: FirstflightRenewalRefused
        expr: firstflight_certificate_renewal_refused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The edge refused the new files of {{ $labels.certificate }}; firstflight status says why'

  - name: firstflight-visitors
    rules:
      # Fires when the verdict is `rollback`, and the split has not gone to 0.
      - alert: FirstflightVisitorsHarmed
        # The verdict has its own bound on false alarms, so this does not wait.
        expr: firstflight_rollout_state{state="harmed"} == 1
        labels: { severity: critical }
        annotations:
          summary: 'The verdict on {{ $labels.experiment }} is rollback, and the split is not at 0; run firstflight rollout abort'

      - record: firstflight:clients:failed_ratio
        expr: >-
          sum without (outcome) (firstflight_recent_clients{outcome="failed"})
          / sum without (outcome) (firstflight_recent_clients)

      - record: firstflight:site_clients:failed_ratio
        expr: >-
          sum without (arm, outcome) (firstflight_recent_clients{outcome="failed"})
          / sum without (arm, outcome) (firstflight_recent_clients)

      # Fires when, for 2 minutes, 20 or more of an arm's clients have completed no handshake, and their share is over
      # half, or 5 points over twice the site's usual share.
      - alert: FirstflightVisitorHandshakesFailing
        # Scanners and very old clients always fail, so each arm is held against the whole site's past day. Unlike the
        # verdict, this also sees a fault in every arm alike.
        expr: >-
          (
            firstflight:clients:failed_ratio > 0.5
            or firstflight:clients:failed_ratio
            > ignoring (arm) group_left ()
            (0.05 + 2 * quantile_over_time(0.5, firstflight:site_clients:failed_ratio[1d] offset 30m))
          )
          and ignoring (outcome) firstflight_recent_clients{outcome="failed"} >= 20
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the visitors in {{ $labels.arm }} complete no handshake'

  - name: firstflight-stack
    rules:
      # Fires when a role has not worked for 5 minutes.
      - alert: FirstflightUnhealthy
        expr: firstflight_healthy == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'A role does not work; firstflight status says which'

      # Fires when the site behind an edge has given only errors for a minute.
      - alert: FirstflightUpstreamFailing
        expr: firstflight_edge_upstream_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The site behind {{ $labels.edge }} answers with nothing but errors'

      # Fires when an edge may open too few files for `edge.max_connections`.
      - alert: FirstflightDescriptorLimitLow
        expr: firstflight_edge_descriptor_limit < firstflight_edge_descriptors_needed
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.edge }} may open {{ $value }} files, too few for edge.max_connections'

      # Fires when an arm has had a bad certificate for a minute.
      - alert: FirstflightArmWithheld
        expr: firstflight_edge_withheld_arms > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'An arm has a bad certificate on {{ $labels.edge }}; firstflight status says why'

      # Fires when the embedded store has damaged parts.
      - alert: FirstflightStoreDamaged
        expr: firstflight_store_damaged_parts > 0
        labels: { severity: critical }
        annotations:
          summary: 'The store has lost rows to damaged files; firstflight status says which'

      # Fires when a source has not answered for 10 minutes.
      - alert: FirstflightMetricsIncomplete
        # Without the store, a silent region and a failing journey cannot be seen.
        expr: firstflight_source_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The web app cannot read {{ $labels.source }}, so alerts on it are off'

      # Fires when the verdict has been `rollback` or `invalid` for 5 minutes.
      - alert: FirstflightVerdictAgainst
        expr: firstflight_verdict{decision=~"rollback|invalid"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The verdict on {{ $labels.experiment }} is {{ $labels.decision }}'
