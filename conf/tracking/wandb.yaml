mode: auto
project: ${oc.env:WANDB_PROJECT,bmjax}
entity: ${oc.env:WANDB_ENTITY,null}
every: null
figures: true
upload_rows: false
snapshots: null
samples: null
