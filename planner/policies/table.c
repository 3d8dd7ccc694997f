/* The baseline policies, by name. */
#include "base/error.h"
#include "planner/policies/policy.h"

static const planning_policy baselines[] = {
    {{"vdnn-all", "vDNN: swap every layer's input"}, policy_vdnn_all, ALLOW_SWAP, POLICY_BASELINE},
    {{"vdnn-conv", "vDNN: swap the inputs of convolutions"}, policy_vdnn_conv, ALLOW_SWAP, POLICY_BASELINE},
    {{"vdnn-dyn", "vDNN: the first of none, conv and all that fits"},
     policy_vdnn_dyn,
     ALLOW_SWAP,
     POLICY_BASELINE},
    {{"vdnn++", "vDNN without the wait at each layer"}, policy_vdnn_plus, ALLOW_SWAP, POLICY_QUICK_BASELINE},
    {{"modnn", "moDNN: when full, swap the adjacent blocks that delay least"},
     policy_modnn,
     ALLOW_SWAP,
     POLICY_BASELINE},
    {{"superneurons", "SuperNeurons: swap convolutions, replay light layers"},
     policy_superneurons,
     ALLOW_BOTH,
     POLICY_BASELINE},
    {{"capuchin", "Capuchin: swap what hides, then the cheaper of stall and replay"},
     policy_capuchin,
     ALLOW_BOTH,
     POLICY_BASELINE},
    {{"swapadvisor", "SwapAdvisor: swap the farthest next use; breed orders of ops"},
     policy_swapadvisor,
     ALLOW_SWAP,
     POLICY_BASELINE},
    {{"chen", "Chen: keep about sqrt(n) checkpoints and replay between them"},
     policy_chen,
     ALLOW_REPLAY,
     POLICY_QUICK_BASELINE},
    {{"echo", "Echo: replay light ops where that saves bytes"},
     policy_echo,
     ALLOW_REPLAY,
     POLICY_QUICK_BASELINE},
    {{"dtr", "DTR: drop what is cheap, large and stale; replay on demand"},
     policy_dtr,
     ALLOW_REPLAY,
     POLICY_QUICK_BASELINE},
    {{"on-demand", "unified memory: evict the least recently used, never prefetch"},
     policy_on_demand,
     ALLOW_SWAP,
     POLICY_BASELINE},
};

const planning_policy *baseline_at(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(baselines) ? &baselines[index] : NULL;
}
