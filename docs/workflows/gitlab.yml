# Copy to .gitlab-ci.yml in the site's repository, and add a daily pipeline schedule. It needs:
#
#   imprint.yml          mirror: s3://BUCKET/PREFIX
#   variables            IMPRINT_URL and IMPRINT_SHA256, for your copy of the imprint binary; AWS_REGION
#   protected variables  AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, and KEY_FILE of the type "file":
#                          for the environment `publish`, what `imprint keys export signer sealing secrets` prints
#                          for the environment `refresh`, what `imprint keys export refresher` prints
# To patch a site that has an imprint.lock, add a weekly schedule with the variable PATCH set to 1, and
# the protected variable PUSH_TOKEN: a project access token with the scope write_repository.
# The runner fetches what is in Git LFS by itself.
variables:
  GIT_SUBMODULE_STRATEGY: recursive

default:
  image: buildpack-deps:stable-scm
  before_script:
    - curl -fsSL -o /usr/local/bin/imprint "$IMPRINT_URL"
    - echo "$IMPRINT_SHA256  /usr/local/bin/imprint" | sha256sum --check
    - chmod +x /usr/local/bin/imprint

# Has no key, so it is safe on anybody's merge request.
review:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - imprint check
    - imprint diff "$CI_MERGE_REQUEST_DIFF_BASE_SHA" | tee fleet-diff.txt
  artifacts:
    expose_as: Fleet diff
    paths: [fleet-diff.txt]

publish:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: publish
  resource_group: publish
  script:
    # `imprint rollout` in place of `imprint build` publishes wave by wave.
    - imprint --key "$KEY_FILE" build
    - imprint --key "$KEY_FILE" gc --keep-for 14d

refresh:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $PATCH != "1"
  environment: refresh
  script:
    - imprint --key "$KEY_FILE" refresh

# Has no key. Merging its merge request is what patches the fleet.
patch:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $PATCH == "1"
  script:
    - imprint lock --update
    - if git diff --quiet imprint.lock; then exit 0; fi
    - git -c user.name=imprint -c user.email=imprint@example.com commit -m "Update packages" imprint.lock
    - >-
      git push --force -o merge_request.create -o merge_request.target="$CI_DEFAULT_BRANCH"
      "https://imprint:$PUSH_TOKEN@$CI_SERVER_HOST/$CI_PROJECT_PATH.git" HEAD:refs/heads/update-packages
