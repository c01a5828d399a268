// UCX programs to trace, with UCX_TLS=self. Usage: ucx CASE [COUNT]. Tests find lines by their `site:` comments.
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

static ucp_worker_h worker;
static char out[1024], in[1024];
static const ucp_request_param_t plain;

static void finish(void *request) {
  if (!UCS_PTR_IS_PTR(request)) return;
  while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
  ucp_request_free(request);
}

int main(int argc, char **argv) {
#define IS(name) (argc > 1 && !strcmp(argv[1], name))
  ucp_context_h context;
  ucp_address_t *address;
  size_t length;
  ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  ucp_worker_params_t none = {0};
  if (ucp_init(&features, NULL, &context)) return 9;
  if (ucp_worker_create(context, &none, &worker)) return 9;  // site: worker
  if (ucp_worker_get_address(worker, &address, &length)) return 9;
  ucp_ep_params_t to_self = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
  ucp_ep_h endpoint, extra;
  if (ucp_ep_create(worker, &to_self, &endpoint)) return 8;

  for (int i = 0; i < (argc > 2 ? atoi(argv[2]) : 50); i++) {
    void *request = NULL;
    if (IS("clean") || IS("requests")) request = ucp_tag_recv_nbx(worker, in, sizeof in, 7, -1, &plain);  // site: request
    if (IS("endpoints")) {
      ucp_ep_create(worker, &to_self, &extra);  // site: endpoint
      continue;
    }
    finish(ucp_tag_send_nbx(endpoint, out, sizeof out, 7, &plain));
    ucp_worker_progress(worker);
    if (IS("clean")) finish(request);
    if (IS("probes")) {
      ucp_tag_recv_info_t info;
      ucp_tag_message_h message = ucp_tag_probe_nb(worker, 7, -1, 1, &info);  // site: probe
      if (i % 2) finish(ucp_tag_msg_recv_nbx(worker, in, sizeof in, message, &plain));
    }
  }
  if (IS("clean") || IS("backlog-destroyed")) {
    finish(ucp_ep_close_nb(endpoint, UCP_EP_CLOSE_MODE_FLUSH));
    ucp_worker_release_address(worker, address);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
  }
}
