# A whole copy of the model in each process: one a GPU, or on the CPU where there is none.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: "no"
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
