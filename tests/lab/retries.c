// To rxe a retry count of 7 means for ever, and to an adapter it means 7. Preloaded, this makes rxe give up as an adapter does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) {
  int (*real)(struct ibv_qp *, struct ibv_qp_attr *, int) = dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");
  if (mask & IBV_QP_RETRY_CNT && attr->retry_cnt == 7) attr->retry_cnt = 6;
  return real(qp, attr, mask);
}
