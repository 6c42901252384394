claiming:
  policy: null
  scores:
    gpu: 491
  status: 0
confined:
  policy: ml
  scores:
    gpu: 416
  status: 0
gang0:
  policy: null
  scores:
    b: 149
    gpu: 399
  status: 0
mounting:
  policy: null
  scores:
    b: 191
  status: 0
over-quota:
  policy: null
  scores: {}
  status: 1
plain:
  policy: null
  scores:
    a: 584
    b: 386
    gpu: 674
  status: 0
ported:
  policy: null
  scores:
    b: 192
    gpu: 492
  status: 0
spreading:
  policy: null
  scores:
    b: 191
    gpu: 491
  status: 0
