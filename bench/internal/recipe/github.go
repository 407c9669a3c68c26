// Package recipe holds the code of docs/recipes.md, so that the code shown is
// the code tested.
package recipe

import (
	"net/http"

	"github.com/google/go-github/v93/github"

	"github.com/ratepace/ratepace"
)

// GitHub returns a paced go-github client.
func GitHub(base http.RoundTripper, opts ...github.ClientOptionsFunc) (*github.Client, error) {
	return github.NewClient(append(opts,
		github.WithHTTPClient(ratepace.NewClient(&ratepace.Transport{Base: base})),
		github.WithDisableRateLimitCheck(),
	)...)
}
