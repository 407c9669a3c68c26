package recipe_test

import (
	"net/http"
	"os"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/bench/internal/recipe"
	"github.com/ratepace/ratepace/internal/sim"
)

func TestThePageShowsThisCode(t *testing.T) {
	page, err := os.ReadFile("../../../docs/recipes.md")
	require.NoError(t, err)
	function := regexp.MustCompile(`(?ms)^func .*?^}\n`)
	for _, name := range []string{"github.go", "openai.go", "anthropic.go", "retryable.go"} {
		source, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Contains(t, string(page), "```go\n"+function.FindString(string(source))+"```", name)
	}
}

func TestPaceDoesNotRetryAWaitThatIsTooLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := sim.NewServer(sim.API{Limits: []sim.Limit{{Kind: sim.First, Quota: 1, Window: 24 * time.Hour}}}, 0)
		client := retryablehttp.NewClient()
		client.HTTPClient.Transport, client.Logger = api, nil
		recipe.Pace(client)

		resp, err := client.Get("http://api.test/")
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, resp.StatusCode)
		_, err = client.Get("http://api.test/")
		require.ErrorIs(t, err, ratepace.ErrWaitTooLong)
		assert.ErrorContains(t, err, "after 1 attempt")
		assert.Len(t, api.Events(), 1)
	})
}
