title: Password - port 21, duration up to 70 ms, at most 60 client bytes
id: a7d3ab22-043d-5e01-a758-3f0afe345c51
status: experimental
description: Detects TCP flows to port 21 with duration of at most 70 ms and at most 60 bytes sent by the client, as learned from password events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    dst_port: 21
    duration|lte: 0.07
    src_ip_bytes|lte: 60
  condition: selection
fields:
  - proto
  - dst_port
  - duration
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: password
  method: search
  training_cases: 800
  checksum: 'd53849ec'
  examples:
    must_hit:
      - {proto: 'tcp', dst_port: 21, duration: 0.07, src_ip_bytes: 60}
    must_not_hit:
      - {proto: 'tcp', dst_port: 21, duration: 0.08, src_ip_bytes: 60}
      - {proto: 'tcp', dst_port: 21, duration: 0.07, src_ip_bytes: 61}
      - {proto: 'other', dst_port: 21, duration: 0.07, src_ip_bytes: 60}
      - {proto: 'tcp', dst_port: 22, duration: 0.07, src_ip_bytes: 60}
