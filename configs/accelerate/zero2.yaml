# The paper's setting for a 7B model: ZeRO-2 in bfloat16 on eight 80 GB GPUs. Needs `deepspeed`.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
mixed_precision: bf16
num_machines: 1
num_processes: 8
deepspeed_config:
  zero_stage: 2
  gradient_clipping: 1.0
  offload_optimizer_device: none
  deepspeed_multinode_launcher: standard
