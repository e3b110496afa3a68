target_sources(regloo_objects PRIVATE
  base/callback_thread.cc
  base/exit_hook.cc
  base/timer_queue.cc
  communicator.cc
  exec/call_shape.cc
  exec/host_executor.cc
  exec/inline_executor.cc
  exec/shared_allreduce.cc
  fault/failure_detector.cc
  fault/stall_probe.cc
  fault/status_poll.cc
  fault/timeout_monitor.cc
  group/group.cc
  group/shrink_protocol.cc
  membership/bootstrap.cc
  membership/bootstrap_tree.cc
  membership/job_identity.cc
  membership/roll_call.cc
  membership/shrink_agreement.cc
  membership/start_up.cc
  membership/subgroups.cc
  net/channel.cc
  net/connector.cc
  net/dial.cc
  net/handshake.cc
  net/inbox.cc
  net/leases.cc
  net/liveness.cc
  net/outbox.cc
  net/peer.cc
  net/roster.cc
  ops/collective.cc
  ops/explanations.cc
  ops/inline_messages.cc
  ops/matcher.cc
  ops/messages.cc
  ops/operation.cc
  ops/operation_table.cc
  ops/ordinals.cc
  ops/plan_cache.cc
  ops/rma_op.cc
  progress/dispatcher.cc
  progress/engine.cc
  progress/helper_thread.cc
  trace/trace.cc
  trace/trace_file.cc
  wire/cause.cc
  wire/fingerprint.cc
  wire/record.cc
)
if(regloo_has_cuda)
  target_sources(regloo_objects PRIVATE
    exec/gpu/call.cc exec/gpu/cuda_executor.cc exec/gpu/cuda_reduction.cc exec/gpu/direct.cc
    exec/gpu/message.cc exec/gpu/receiver.cc exec/gpu/sender.cc)
else()
  target_sources(regloo_objects PRIVATE exec/gpu/absent.cc)
endif()
