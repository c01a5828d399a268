// A real UCX worker that talks to itself. Included by gpulint_values.h.
#pragma once
#include <ucp/api/ucp.h>

namespace gpulint {

inline const char* kernel_source = "";

inline ucp_context_h context;
inline ucp_worker_h worker;
inline ucp_ep_h endpoint;
// Set when the code under test takes messages. Otherwise its own are received for it.
inline bool feed_messages = false;

inline void* buffer() { return host_buffer(); }

inline void start_device() {
  setenv("UCX_TLS", "self,tcp", 0);
  setenv("UCX_NET_DEVICES", "lo", 0);
  // An eager send to oneself ends at once, and makes no request.
  if (!feed_messages) setenv("UCX_RNDV_THRESH", "1", 0);
  ucp_params_t features = {};
  features.field_mask = UCP_PARAM_FIELD_FEATURES;
  features.features = UCP_FEATURE_TAG;
  ucp_worker_params_t defaults = {};
  ucp_address_t* address;
  size_t length;
  if (ucp_init(&features, nullptr, &context) != UCS_OK || ucp_worker_create(context, &defaults, &worker) != UCS_OK ||
      ucp_worker_get_address(worker, &address, &length) != UCS_OK)
    give_up("unavailable", "UCX did not start; check UCX_TLS");
  ucp_ep_params_t peer = {};
  peer.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  peer.address = address;
  if (ucp_ep_create(worker, &peer, &endpoint) != UCS_OK) give_up("unavailable", "UCX did not connect; check UCX_TLS");
  drain = [] {
    while (ucp_worker_progress(worker)) {
    }
  };
  say("device", "UCX %s, sending to itself", ucp_get_version_string());
}

inline void start_round() {
  ucp_request_param_t plain = {};
  auto let_go = [](ucs_status_ptr_t request) {
    if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
  };
  Making own_calls;
  for (size_t bytes : {8, 1024}) {
    if (feed_messages) let_go(ucp_tag_send_nbx(endpoint, buffer(), bytes, 0, &plain));
    else let_go(ucp_tag_recv_nbx(worker, buffer(), buffer_bytes(), 0, 0, &plain));
  }
  while (ucp_worker_progress(worker)) {
  }
}

inline void fill(ucp_context_h& value, const char*) { value = context; }
inline void fill(ucp_worker_h& value, const char*) { value = worker; }
inline void fill(ucp_ep_h& value, const char*) { value = endpoint; }

}  // namespace gpulint
