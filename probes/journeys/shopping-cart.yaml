# Three pages of the test site: one new TLS session and two resumed.
steps:
  - goto: /shop
  - type: { selector: '#quantity', text: '2' }
  - click: '#add'
  - type: { selector: '#address', text: Oslo }
  - click: '#pay'
  - expect: { selector: '#receipt', text: 2 on the way to Oslo }
