package offline

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/cmd/sluice/serve"
)

// secretsCommand does the work of a shell, which the container image lacks.
func secretsCommand() *cobra.Command {
	secrets := &cobra.Command{Use: "secrets", Short: "Generate a cluster key and an administrator's password"}
	secrets.AddCommand(&cobra.Command{
		Use: "create DIRECTORY", Short: "Write the files cluster-key and admin-password, unless they exist", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o700); err != nil {
				return err
			}
			return errors.Join(createSecret(args[0], "cluster-key"), createSecret(args[0], "admin-password"), disk.OS(args[0]).Sync())
		},
	}, &cobra.Command{
		Use: "password", Short: "Print the password that SLUICE_ADMIN_PASSWORD_FILE names", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			password, err := serve.Secret("SLUICE_ADMIN_PASSWORD")
			if err != nil {
				return err
			} else if password == "" {
				return errors.New("neither SLUICE_ADMIN_PASSWORD_FILE nor SLUICE_ADMIN_PASSWORD is set")
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), password)
			return err
		},
	})
	return secrets
}

// createSecret links a whole file into place, which fails where there is one already.
func createSecret(dir, name string) error {
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err == nil {
		return nil // without writing, since the disk may be full
	}
	f, err := os.CreateTemp(dir, "."+name)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = fmt.Fprintln(f, rand.Text())
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
