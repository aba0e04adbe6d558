# @package _global_
d: 2
demonstrator:
  iota: 0.2
instance:
  name: lemma44
  omega: 2.0
  kappa: 0.3
  phases: ${oc.select:demonstrator.phases,6}
  iota: ${demonstrator.iota}
