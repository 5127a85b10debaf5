title: A service is installed and run at once
description: >
  The service manager records a new program for a service and starts a process moments later, as remote execution tools
  and elevation to SYSTEM do. Installers do so too.
attack: [T1569.002, T1543.003]
actor: service
within: 10m

nodes:
  manager: {type: process, program: services.exe}
  image-path: {type: registry, name: '*\services\*\imagepath'}
  service: {type: process, not_command: '*svchost.exe -k *'}
  child: process
  pipe: pipe

steps:
  a service is given a program:
    need: required
    do: manager registry_set image-path
    via: 0
    not_detail: ['*svchost.exe -k *', '*.sys']
  is started as a service:
    need: required
    do: manager start service
    via: 0
    after: a service is given a program
    within: 5s
  starts another program:
    need: optional
    do: service start child
    via: 0
  talks over a pipe:
    need: optional
    do: service pipe_create|pipe_connect pipe
    via: 0
