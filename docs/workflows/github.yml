# Copy to .github/workflows/imprint.yml in the site's repository. It needs:
#
#   imprint.yml   mirror: s3://BUCKET/PREFIX
#   variables     IMPRINT_URL and IMPRINT_SHA256, for your copy of the imprint binary; AWS_REGION
#   environments  `publish` and `refresh`, both limited to the branch main, each with the secrets
#                 AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and IMPRINT_KEY:
#                   imprint keys export signer sealing secrets | gh secret set IMPRINT_KEY --env publish
#                   imprint keys export refresher | gh secret set IMPRINT_KEY --env refresh
#
# The job `patch` is for a site with an imprint.lock. It needs the repository's setting "Allow GitHub
# Actions to create and approve pull requests".
name: imprint

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * *"
    - cron: "43 5 * * 2"

permissions:
  contents: read

env:
  IMPRINT_URL: ${{ vars.IMPRINT_URL }}
  IMPRINT_SHA256: ${{ vars.IMPRINT_SHA256 }}
  AWS_REGION: ${{ vars.AWS_REGION }}

jobs:
  # Has no key, so it is safe on anybody's pull request.
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          # All history, so that `diff` has the submodules' earlier commits too.
          fetch-depth: 0
          submodules: recursive
          lfs: true
          persist-credentials: false
      - &install
        name: Install imprint
        run: |
          curl -fsSL -o "$RUNNER_TEMP/imprint" "$IMPRINT_URL"
          echo "$IMPRINT_SHA256  $RUNNER_TEMP/imprint" | sha256sum --check
          sudo install "$RUNNER_TEMP/imprint" /usr/local/bin/
      - run: imprint check
      # The checkout is the merge commit, so its first parent is the target branch.
      - run: imprint diff HEAD^ --markdown | tee "$RUNNER_TEMP/diff.md" >>"$GITHUB_STEP_SUMMARY"
        shell: bash
      - name: Comment
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/diff.md"

  publish:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: publish
    concurrency: publish
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: recursive
          lfs: true
      - *install
      # `imprint rollout` in place of `imprint build` publishes wave by wave.
      - run: imprint build && imprint gc --keep-for 14d
        env: &credentials
          IMPRINT_KEY: ${{ secrets.IMPRINT_KEY }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}

  refresh:
    if: github.event.schedule == '17 4 * * *'
    runs-on: ubuntu-latest
    environment: refresh
    steps:
      - uses: actions/checkout@v4
      - *install
      - run: imprint refresh
        env: *credentials

  # Has no key. Merging its pull request is what patches the fleet.
  patch:
    if: github.event.schedule == '43 5 * * 2'
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: recursive
          lfs: true
      - *install
      - name: Update the lock, and open a pull request
        if: hashFiles('imprint.lock') != ''
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          imprint lock --update
          if git diff --quiet imprint.lock; then exit; fi
          # What this token opens starts no `review`, so the diff goes in the description.
          imprint diff --markdown >"$RUNNER_TEMP/diff.md"
          git switch -c update-packages
          git -c user.name=imprint -c user.email=imprint@example.com commit -m "Update packages" imprint.lock
          git push --force origin update-packages
          if [ -n "$(gh pr list --head update-packages)" ]; then
            gh pr edit update-packages --body-file "$RUNNER_TEMP/diff.md"
          else
            gh pr create --head update-packages --title "Update packages" --body-file "$RUNNER_TEMP/diff.md"
          fi
