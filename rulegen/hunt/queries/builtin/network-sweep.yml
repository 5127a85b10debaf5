title: A process tries one port on many hosts
description: One process connects to the same administration port of many hosts within a minute.
attack: [T1046, T1018]
actor: scanner
within: 10m

nodes:
  scanner: process
  host: socket

steps:
  connects to many hosts on one port:
    need: required
    do: scanner connect host
    via: 0
    detail: ['*/22', '*/23', '*/135', '*/139', '*/445', '*/1433', '*/3389', '*/5985', '*/5986']
    others: {at_least: 19, within: 30s}
