# The `setup` service of compose.yaml deploys these, and supplies the variables.

# The flows are installed in the image. Without a step, each run copies the worker's whole home.
pull:
  - prefect.deployments.steps.set_working_directory: {directory: /home/crisisflow}

deployments:
  - name: training
    entrypoint: flows.training.training_flow
    parameters:
      root: /workspace
      retry_seconds: [60, 600]
    schedules: [{cron: "{{ $TRAINING_CRON }}", timezone: UTC, slug: training}]
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    work_pool: {name: crisisflow}

  - name: scoring
    entrypoint: flows.inbox.scoring_flow
    parameters:
      root: /workspace
      inbox: inbox
      outbox: inbox/scored
      model: "{{ $SCORING_MODEL }}"
    schedules: [{cron: "{{ $SCORING_CRON }}", timezone: UTC, slug: scoring}]
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    work_pool: {name: crisisflow}
