title: A command schedules a task
description: A process is told to create a scheduled task, which keeps an intruder's program running after a restart.
attack: T1053.005
actor: scheduler
within: 10m

nodes:
  parent: process
  scheduler: {type: process, program: schtasks.exe, command: ['*/create *', '*-create *', '*/create']}
  library: {type: file, program: taskschd.dll}

steps:
  is started to create a task:
    need: required
    do: parent start scheduler
    via: 0
  reaches the Task Scheduler:
    need: optional
    do: scheduler load library
    via: 0
