extensions:
  file_storage:
    directory: /tmp
    create_directory: true
    directory_permissions: "0700"
    fsync: true
    compaction:
      directory: /tmp
      on_start: true
      on_rebound: true
      cleanup_on_start: true
  bearertokenauth:
    token: ${env:FIRSTFLIGHT_COLLECTOR_TOKEN}
  health_check:
    endpoint: 127.0.0.1:13133
receivers:
  file_log/edge:
    include:
      - /srv/my site \[$$HOME\]/spool/edge*.jsonl
    start_at: beginning
    storage: file_storage
    poll_interval: 1000ms
    include_file_name: false
    force_flush_period: 0
    resource:
      service.name: firstflight.edge
    retry_on_failure:
      enabled: true
      initial_interval: 500ms
      max_interval: 5s
      max_elapsed_time: 0
  file_log/events:
    include:
      - /srv/my site \[$$HOME\]/spool/events*.jsonl
    start_at: beginning
    storage: file_storage
    poll_interval: 1000ms
    include_file_name: false
    force_flush_period: 0
    resource:
      service.name: firstflight.event
    retry_on_failure:
      enabled: true
      initial_interval: 500ms
      max_interval: 5s
      max_elapsed_time: 0
  file_log/forward:
    include:
      - /srv/my site \[$$HOME\]/spool/edge*.jsonl
    start_at: beginning
    storage: file_storage
    poll_interval: 1000ms
    include_file_name: false
    force_flush_period: 0
    resource:
      service.name: firstflight.edge
    retry_on_failure:
      enabled: false
    operators:
      - id: filter-0
        on_error: drop
        type: filter
        expr: not hasPrefix(body, '{"address":')
      - id: json_parser-1
        on_error: drop_quiet
        type: json_parser
        parse_to: body
        parse_ints: true
        timestamp:
          parse_from: body.time_us
          layout_type: epoch
          layout: us
      - id: add-2
        on_error: drop
        type: add
        if: "true"
        field: attributes["tls.established"]
        value: EXPR(((body.tls ?? "") != "" or (body.handshake_us ?? "") != "" or
          (body.http ?? "") != ""))
      - id: add-3
        on_error: drop
        type: add
        if: (body.tls ?? "") != ""
        field: attributes["tls.protocol.name"]
        value: EXPR("tls")
      - id: add-4
        on_error: drop
        type: add
        if: (body.tls ?? "") != ""
        field: attributes["tls.protocol.version"]
        value: EXPR(trimPrefix(split(body.tls, " ")[0], "TLSv"))
      - id: add-5
        on_error: drop
        type: add
        if: (body.tls ?? "") != ""
        field: attributes["tls.cipher"]
        value: EXPR({"ECDHE-ECDSA-AES128-GCM-SHA256":"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256","ECDHE-ECDSA-CHACHA20-POLY1305":"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256","ECDHE-RSA-AES128-GCM-SHA256":"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256","ECDHE-RSA-CHACHA20-POLY1305":"TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256","ECDHE-ECDSA-AES256-GCM-SHA384":"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384","ECDHE-RSA-AES256-GCM-SHA384":"TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384","ECDHE-ECDSA-AES128-SHA":"TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA","ECDHE-ECDSA-AES256-SHA":"TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA","ECDHE-RSA-AES128-SHA":"TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA","ECDHE-RSA-AES256-SHA":"TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA","AES128-GCM-SHA256":"TLS_RSA_WITH_AES_128_GCM_SHA256","AES256-GCM-SHA384":"TLS_RSA_WITH_AES_256_GCM_SHA384","AES128-SHA":"TLS_RSA_WITH_AES_128_CBC_SHA","AES256-SHA":"TLS_RSA_WITH_AES_256_CBC_SHA"}[split(body.tls,
          " ")[1]] ?? split(body.tls, " ")[1])
      - id: add-6
        on_error: drop
        type: add
        if: (body.tls ?? "") != "" and split(body.tls, " ")[2] != "-"
        field: attributes["tls.curve"]
        value: EXPR({"X25519MLKEM768":"X25519MLKEM768","X25519":"x25519","P-256":"secp256r1","P-384":"secp384r1","P-521":"secp521r1"}[split(body.tls,
          " ")[2]] ?? split(body.tls, " ")[2])
      - id: add-7
        on_error: drop
        type: add
        if: (body.http ?? "") != ""
        field: attributes["network.protocol.version"]
        value: EXPR(trimPrefix(body.http, "HTTP/"))
      - id: add-8
        on_error: drop
        type: add
        if: body.source == "probe"
        field: attributes["user_agent.synthetic.type"]
        value: EXPR("test")
      - id: add-9
        on_error: drop
        type: add
        if: "true"
        field: attributes["firstflight.had_request"]
        value: EXPR((body.http ?? "") != "")
      - id: add-10
        on_error: drop
        type: add
        if: (body.stage ?? "") != ""
        field: attributes["firstflight.stage"]
        value: EXPR(split(body.stage, " ")[0])
      - id: add-11
        on_error: drop
        type: add
        if: (body.hello_us ?? "") != "" and (body.done_us ?? "") != ""
        field: attributes["firstflight.handshake_us"]
        value: EXPR(int(body.done_us) - int(body.hello_us))
      - id: add-12
        on_error: drop
        type: add
        if: (body.handshake_us ?? "") != ""
        field: attributes["firstflight.handshake_us"]
        value: EXPR(int(body.handshake_us))
      - id: add-13
        on_error: drop
        type: add
        if: (body.bytes_sent ?? "") != ""
        field: attributes["firstflight.handshake_bytes_sent"]
        value: EXPR(int(body.bytes_sent))
      - id: add-14
        on_error: drop
        type: add
        if: (body.rtt_us ?? "") != "" and body.source != "probe"
        field: attributes["firstflight.rtt_us"]
        value: EXPR(int(body.rtt_us))
      - id: add-15
        on_error: drop
        type: add
        if: (body.retransmits ?? "") != "" and body.source != "probe"
        field: attributes["firstflight.retransmits"]
        value: EXPR(int(body.retransmits))
      - id: copy-16
        on_error: drop
        type: copy
        if: (body.id ?? "") != ""
        from: body.id
        to: attributes["firstflight.connection_id"]
      - id: copy-17
        on_error: drop
        type: copy
        if: (body.edge ?? "") != ""
        from: body.edge
        to: attributes["firstflight.edge"]
      - id: copy-18
        on_error: drop
        type: copy
        if: (body.experiment ?? "") != ""
        from: body.experiment
        to: attributes["firstflight.experiment"]
      - id: copy-19
        on_error: drop
        type: copy
        if: (body.source ?? "") != ""
        from: body.source
        to: attributes["firstflight.source"]
      - id: copy-20
        on_error: drop
        type: copy
        if: (body.arm ?? "") != ""
        from: body.arm
        to: attributes["firstflight.arm"]
      - id: copy-21
        on_error: drop
        type: copy
        if: (body.ja4 ?? "") != ""
        from: body.ja4
        to: attributes["firstflight.ja4"]
      - id: copy-22
        on_error: drop
        type: copy
        if: (body.sni ?? "") != ""
        from: body.sni
        to: attributes["server.address"]
      - id: copy-23
        on_error: drop
        type: copy
        if: (body.user_agent ?? "") != ""
        from: body.user_agent
        to: attributes["user_agent.original"]
      - id: copy-24
        on_error: drop
        type: copy
        if: (body.resumed ?? "") != ""
        from: body.resumed
        to: attributes["tls.resumed"]
      - id: copy-25
        on_error: drop
        type: copy
        if: (body.cert_key ?? "") != ""
        from: body.cert_key
        to: attributes["firstflight.cert_key"]
      - id: copy-26
        on_error: drop
        type: copy
        if: (body.ecdsa_capable ?? "") != ""
        from: body.ecdsa_capable
        to: attributes["firstflight.ecdsa_capable"]
      - id: copy-27
        on_error: drop
        type: copy
        if: (body.hello_retry ?? "") != ""
        from: body.hello_retry
        to: attributes["firstflight.hello_retry"]
      - id: copy-28
        on_error: drop
        type: copy
        if: (body.error ?? "") != ""
        from: body.error
        to: attributes["firstflight.tls_error"]
      - id: remove-29
        on_error: drop
        type: remove
        field: body
  otlp:
    protocols:
      http:
        endpoint: "[::]:4318"
        auth:
          authenticator: bearertokenauth
        tls:
          cert_file: /etc/otlp/fullchain.pem
          key_file: /etc/otlp/privkey.pem
          reload_interval: 1m
processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024
  batch: {}
exporters:
  otlp_http:
    endpoint: https://otlp.example.com
    headers:
      authorization: Bearer ${env:FIRSTFLIGHT_FORWARD_TOKEN}
    retry_on_failure:
      enabled: true
      initial_interval: 500ms
      max_interval: 5s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1000000000
  clickhouse:
    endpoint: https://clickhouse.example.com:8443
    database: firstflight
    username: ingest
    password: ${env:FIRSTFLIGHT_INGEST_PASSWORD}
    create_schema: false
    async_insert: false
    timeout: 60s
    connection_params:
      max_partitions_per_insert_block: "0"
      distributed_foreground_insert: "1"
    retry_on_failure:
      enabled: true
      initial_interval: 500ms
      max_interval: 5s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1000000000
      block_on_overflow: true
      num_consumers: 1
      batch:
        flush_timeout: 5000ms
        sizer: items
        min_size: 19900
        max_size: 20000
service:
  extensions:
    - file_storage
    - bearertokenauth
    - health_check
  pipelines:
    logs/forward:
      receivers:
        - file_log/forward
      exporters:
        - otlp_http
    logs/forward_pages:
      receivers:
        - otlp
      processors:
        - batch
      exporters:
        - otlp_http
    traces/forward:
      receivers:
        - otlp
      processors:
        - batch
      exporters:
        - otlp_http
    logs:
      receivers:
        - file_log/edge
        - file_log/events
        - otlp
      processors:
        - memory_limiter
      exporters:
        - clickhouse
  telemetry:
    logs:
      level: warn
      disable_stacktrace: true
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: 127.0.0.1
                port: 8888
