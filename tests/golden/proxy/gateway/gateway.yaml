apiVersion: v1
items:
  - apiVersion: gateway.networking.k8s.io/v1
    kind: GatewayClass
    metadata:
      creationTimestamp: '2026-03-02T09:00:00Z'
      name: eg
      resourceVersion: '811'
    spec:
      controllerName: gateway.envoyproxy.io/gatewayclass-controller
      parametersRef: { group: gateway.envoyproxy.io, kind: EnvoyProxy, name: team, namespace: envoy-gateway-system }
  - apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata:
      annotations:
        cert-manager.io/cluster-issuer: public
        kubectl.kubernetes.io/last-applied-configuration: '{}'
      creationTimestamp: '2026-03-02T09:05:00Z'
      generation: 3
      name: public
      namespace: shop
      resourceVersion: '9120'
    spec:
      gatewayClassName: eg
      listeners:
        - { name: http, port: 80, protocol: HTTP }
        - hostname: blog.example.com
          name: blog
          port: 443
          protocol: HTTPS
          tls: { mode: Terminate, certificateRefs: [{ group: '', kind: Secret, name: blog-tls }] }
        - hostname: shop.example.com
          name: shop
          port: 443
          protocol: HTTPS
          tls: { mode: Terminate, certificateRefs: [{ group: '', kind: Secret, name: shop-tls }] }
    status:
      listeners:
        - { name: shop, attachedRoutes: 1, conditions: [{ type: Programmed, status: 'True' }] }
  - apiVersion: gateway.envoyproxy.io/v1alpha1
    kind: EnvoyProxy
    metadata: { name: team, namespace: envoy-gateway-system }
    spec:
      provider:
        type: Kubernetes
        kubernetes:
          envoyDeployment:
            replicas: 3
            initContainers: [{ name: sysctl, image: busybox }]
            pod: { volumes: [{ name: geo, emptyDir: {} }] }
            container: { volumeMounts: [{ name: geo, mountPath: /geo }] }
      telemetry:
        tracing: { provider: { backendRefs: [{ name: traces, port: 4317 }] } }
kind: List
metadata:
  resourceVersion: ''
