package dialect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUsualPairIsRecognised(t *testing.T) {
	c, ok := usualPair([]string{`"Public";r=118;t=42`}, []string{`"Public";q=120;w=60`})
	require.True(t, ok)
	assert.Equal(t, "public", c.Name)
	assert.Equal(t, 118.0, c.Remaining)
}

// FuzzUsualPair checks the short cut against httpsfv.
func FuzzUsualPair(f *testing.F) {
	f.Add(`"public";r=118;t=42`, `"public";q=120;w=60`)
	f.Add(`"";r=0;t=0`, `"";q=0;w=0`)
	f.Add(`"a;t=1";r=007;t=999999999999999`, `"a;t=1";q=999999999999999;w=999999999999999`)
	f.Add(`"a";r=1;t=1000000000000000`, `"a";q=1;w=1`)
	f.Fuzz(func(t *testing.T, state, policy string) {
		if c, ok := usualPair([]string{state}, []string{policy}); ok {
			assert.Equal(t, appendStandard(nil, []string{state}, []string{policy}), []claim{c})
		}
	})
}
