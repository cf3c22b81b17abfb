mode: auto
project: bmjax
entity: null
every: null
figures: true
