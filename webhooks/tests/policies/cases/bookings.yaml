# It is 2027-01-15T08:00:00Z.
room that is booked:
  state:
    - {is: cluster-quota pool, spec: {limits: {gpus: 32}}}
    - {is: cluster-quota mine, spec: {parent: pool, namespaces: [team]}}
    - {is: cluster-quota early, spec: {parent: pool, namespaces: [early], limits: {gpus: 0}, bookings: [&february {gpus: 16, from: 2027-02-01T08:00:00Z, until: 2027-02-08T08:00:00Z, reason: paper}]}}
    - {is: cluster-quota late, spec: {parent: pool, bookings: [&march {gpus: 12, from: 2027-03-01T08:00:00Z, until: 2027-03-08T08:00:00Z, reason: thesis}]}}
  base: {is: job, spec: {parallelism: 16, template: &one {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}}
  cases:
    is shared by bookings that do not overlap: {warned: [leaves 0 of the 32]}
    and is kept from others' regular work:
      new: {spec: {parallelism: 17}}
      denied: ["needs 17 GPUs … and 16 are free … 16 guaranteed to others or booked"]
    but not from preemptible work: {new: {labels: {admitd.dev/preemptible: "true"}, spec: {parallelism: 32}}}
    nor before its holdFrom:
      state: [{is: cluster-quota early, spec: {parent: pool, bookings: [{<<: *february, holdFrom: 2027-01-25T00:00:00Z}]}}]
      new: {spec: {parallelism: 21}}
      denied: ["20 are free"]
    nor from the team's own:
      state: [{is: cluster-quota mine, spec: {parent: pool, namespaces: [team], bookings: [*february]}}]
    before its start it adds nothing to the limit: {new: {is: job early/x}, denied: ["limits.gpus of ClusterGPUQuota early is 0"]}
    in its time it does, although the next booking has the same room:
      state:
        - &current {is: cluster-quota early, spec: {parent: pool, namespaces: [early], limits: {gpus: 0}, bookings: [{<<: *february, from: 2027-01-15T08:00:00Z}]}}
        - {is: job other, spec: {parallelism: 16, template: *one}}
      new: {is: job early/x}
      warned: [leaves 0 of the 16, leaves 0 of the 32]
    work in it is taken to end with it:
      state: [*current, {is: job early/paper, spec: {parallelism: 16, template: *one}}]
      warned: [leaves 0 of the 32]
    it never takes the pool past its limit:
      state: [*current, {is: job other, spec: {parallelism: 20, template: *one}}]
      new: {is: job early/x}
      denied: ["needs 16 GPUs … and 12 are free (limits.gpus of ClusterGPUQuota pool is 32"]

a new booking:
  state:
    - {is: cluster-quota pool, spec: {limits: {gpus: 32}}}
    - {is: cluster-quota steady, spec: {parent: pool, namespaces: [steady], guaranteed: {gpus: 8}}}
    - {is: cluster-quota early, spec: {parent: pool, bookings: [*february]}}
    - {is: namespace /team}
  base: {is: cluster-quota mine, spec: {parent: pool, namespaces: [team], bookings: [{<<: *february, gpus: 8}]}}
  cases:
    fits beside the guarantees and the others: {}
    or is told the earliest start:
      new: {spec: {bookings: [{gpus: 9, from: "2027-02-05 09:00[Europe/Berlin]", until: 2027-02-10T08:00:00Z, reason: demo}]}}
      denied: ["at 2027-02-05T08:00:00Z, 33 is guaranteed or booked under pool, whose limits.gpus is 32; the earliest start at which it fits is 2027-02-08T08:00:00Z"]
    or that there is none:
      new: {spec: {bookings: [{<<: *march, gpus: 25}]}}
      denied: [it fits at no time]
    two of one quota add up:
      new: {spec: {bookings: [{<<: *march, gpus: 20}, {<<: *march, gpus: 5}]}}
      denied: ["spec.bookings[1] … 33 is guaranteed or booked"]
    a guarantee cannot take booked room:
      new: {spec: {bookings: null, guaranteed: {gpus: 9}}}
      denied: [change the bookings first]
      warned: [has no room for it now]
    nor can a lower limit:
      old: {is: cluster-quota pool, spec: {parent: null, bookings: null, limits: {gpus: 32}}}
      new: {is: cluster-quota pool, spec: {parent: null, bookings: null, limits: {gpus: 20}}}
      denied: ["24 is guaranteed or booked under pool, whose limits.gpus is 20"]
    it is warned if regular work holds the room:
      state: [{is: job steady/long, spec: {parallelism: 30, template: *one}}]
      warned: [regular work holds this room now]
    a time needs its zone:
      new: {spec: {bookings: [{<<: *march, from: "2027-03-01 08:00"}]}}
      denied: ["spec.bookings[0].from … is no time with a zone; write it like"]
    a raise needs an end unless it is daily:
      new: {spec: {bookings: null, limits: {gpus: 1}, raises: [{gpus: 1, reason: a, daily: {from: "20:00", until: "7:00"}}, {gpus: 1, reason: b}]}}
      denied: ["spec.raises[1].until … it is missing"]
