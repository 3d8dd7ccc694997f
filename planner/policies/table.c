/* Every policy, by name. */
#include "base/error.h"
#include "planner/policies/policy.h"

static const planning_policy policies[] = {
    {{"auto", "keep, swap or recompute each tensor, whichever is fastest"},
     policy_search,
     MEANS_BOTH,
     POLICY_SEARCH},
    {{"swap", "as auto, but never replay an op"}, policy_search, MEANS_SWAP, POLICY_SEARCH},
    {{"recompute", "as auto, but copy only inputs"}, policy_search, MEANS_REPLAY, POLICY_SEARCH},
    {{"vdnn-all", "vDNN: swap every layer's input"}, policy_vdnn_all, MEANS_SWAP, POLICY_CLASSIC},
    {{"vdnn-conv", "vDNN: swap the inputs of convolutions"}, policy_vdnn_conv, MEANS_SWAP, POLICY_CLASSIC},
    {{"vdnn-dyn", "vDNN: the first of none, conv and all that fits"},
     policy_vdnn_dyn,
     MEANS_SWAP,
     POLICY_CLASSIC},
    {{"vdnn++", "vDNN without the wait at each layer"}, policy_vdnn_plus, MEANS_SWAP, POLICY_QUICK_CLASSIC},
    {{"modnn", "moDNN: when full, swap the adjacent blocks that delay least"},
     policy_modnn,
     MEANS_SWAP,
     POLICY_CLASSIC},
    {{"superneurons", "SuperNeurons: swap convolutions, replay light layers"},
     policy_superneurons,
     MEANS_BOTH,
     POLICY_CLASSIC},
    {{"capuchin", "Capuchin: swap what hides, then the cheaper of stall and replay"},
     policy_capuchin,
     MEANS_BOTH,
     POLICY_CLASSIC},
    {{"swapadvisor", "SwapAdvisor: swap the farthest next use; breed orders of ops"},
     policy_swapadvisor,
     MEANS_SWAP,
     POLICY_CLASSIC},
    {{"chen", "Chen: keep about sqrt(n) checkpoints and replay between them"},
     policy_chen,
     MEANS_REPLAY,
     POLICY_QUICK_CLASSIC},
    {{"echo", "Echo: replay light ops where that saves bytes"},
     policy_echo,
     MEANS_REPLAY,
     POLICY_QUICK_CLASSIC},
    {{"dtr", "DTR: drop what is cheap, large and stale; replay on demand"},
     policy_dtr,
     MEANS_REPLAY,
     POLICY_QUICK_CLASSIC},
    {{"on-demand", "unified memory: evict the least recently used, never prefetch"},
     policy_on_demand,
     MEANS_SWAP,
     POLICY_CLASSIC},
};

const planning_policy *policy_at(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(policies) ? &policies[index] : NULL;
}

const policy_description *planner_policy_at(int32_t index)
{
    const planning_policy *policy = policy_at(index);
    return policy ? &policy->description : NULL;
}
