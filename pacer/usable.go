package pacer

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"
)

// maxLimits is how many limits of one reply are followed.
const maxLimits = 32

func countsTokens(l Limit) bool { return strings.HasSuffix(l.Unit, "tokens") }

// usable appends to dst the limits that can be paced by, made safe to compute with.
func usable(dst, limits []Limit) []Limit {
	for _, l := range limits[:min(len(limits), maxLimits)] {
		l.Unit = cmp.Or(l.Unit, unitRequests)
		if !valid(l.Quota) {
			l.Quota = 0
		}
		if !valid(l.Cost) {
			l.Cost = 0
		}
		if l.HasRemaining = l.HasRemaining && valid(l.Remaining); !l.HasRemaining {
			l.Remaining = 0
		}
		if l.HasReset = l.HasReset && l.Reset >= 0 && l.Reset <= longestWait; !l.HasReset {
			l.Reset = 0
		}
		if l.Window < 0 || l.Window > longestWait {
			l.Window = 0
		}
		l.Partition = digest(l.Partition)
		l.Precision = min(max(l.Precision, 0), time.Hour)
		policy := l.Quota > 0 && (l.Window > 0 || l.Unit == unitConcurrent) && !covered(l, limits)
		if (l.HasRemaining || policy) && !slices.ContainsFunc(dst, func(o Limit) bool { return keyOf(o, "") == keyOf(l, "") }) {
			dst = append(dst, l)
		}
	}
	return dst
}

// digest hides a partition key, which a server may build from a credential.
func digest(partition string) string {
	if partition == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(partition))
	return hex.EncodeToString(sum[:8])
}

// covered reports whether a policy without counters can be left to another
// limit of the reply. Servers that list several policies count the one with
// least left, so a count within this policy's quota stands for both.
func covered(policy Limit, limits []Limit) bool {
	return !policy.HasRemaining && slices.ContainsFunc(limits, func(l Limit) bool {
		return l.HasRemaining && cmp.Or(l.Unit, unitRequests) == policy.Unit && l.Remaining <= policy.Quota
	})
}
