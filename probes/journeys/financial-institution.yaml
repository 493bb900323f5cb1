# A login and eight pages of the test site in all: one new TLS session and seven resumed.
steps:
  - goto: /bank
  - type: { selector: '#user', text: probe }
  - type: { selector: '#password', text: flight }
  - click: '#sign-in'
  - expect: { text: Signed in as probe }
  - click: '#to-statement'
  - click: '#to-payees'
  - click: '#to-transfer'
  - type: { selector: '#amount', text: '25' }
  - click: '#send'
  - expect: { text: You sent 25 }
  - click: '#to-messages'
  - click: '#sign-out'
  - expect: '#goodbye'
