hostname: shop.example.com
edge:
  listen: 127.0.0.1:8443
  upstream: http://127.0.0.1:3000
certificates:
  rsa: { chain: rsa/fullchain.pem, key: rsa/privkey.pem }
  ecdsa: { chain: ecdsa/fullchain.pem, key: ecdsa/privkey.pem }
experiment:
  name: ecdsa-rollout
  arms:
    control: { certificates: [rsa] }
    treatment: { certificates: [rsa, ecdsa], percent: 5 }
