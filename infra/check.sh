# The end-to-end test that check_locally.py runs against the services. It exits on any failure.
set -eux
export MLFLOW_TRACKING_URI=http://127.0.0.1:14000 PREFECT_API_URL=http://127.0.0.1:14200/api
export PREFECT_API_AUTH_STRING=$PREFECT_AUTH PGPASSWORD=$POSTGRES_PASSWORD AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=$S3_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$S3_SECRET_KEY
s3=http://127.0.0.1:14333 models=$MLFLOW_TRACKING_URI/api/2.0/mlflow/registered-models/search
sample=$(python -c "import crisisflow; print(crisisflow.__path__[0])")/sample
get_status() { curl -s -o /dev/null -w '%{http_code}' "$@"; }
run_sql() { psql -h 127.0.0.1 -p 14432 -U postgres -Atc "$1" mlflow; }
run_deployment() { prefect deployment run "crisisflow-$1/$1" --watch --watch-timeout 600; }

test "$(get_status $PREFECT_API_URL/admin/version) $(get_status $s3/dvc)" = "401 403"
test "$(get_status -H 'Host: mlflow:5000' $models) $(get_status -H 'Host: other' $models)" = "200 403"

echo '{models: {need: {target: need}}, distilled: {}, members: [tfidf], mask: {mode: none}}' > quick.yaml
crisisflow init workspace --recipe quick.yaml
cd workspace
for source in humaid crisislex; do
    crisisflow data add $source "$sample/$source"
    run_deployment training
done
test "$(run_sql "SELECT count(*) FROM model_versions WHERE name = 'need'")" = 2
test "$(run_sql "SELECT DISTINCT status FROM runs")" = FINISHED
AWS_ENDPOINT_URL=$s3 python -c "import s3fs; assert s3fs.S3FileSystem().glob('mlflow/**/report.html')"
grep '"champion": "1"' reports/need/verdict.json
crisisflow history need

mkdir inbox && echo '*' > inbox/.gitignore
printf 'text\nWe need boats and water\n' > inbox/posts.csv
crisisflow predict inbox/posts.csv --model need
run_deployment scoring
cat inbox/scored/posts.*.csv

dvc remote add --default team s3://dvc
dvc remote modify team endpointurl $s3
dvc push
git add --all
git -c user.name=check -c user.email=check@localhost commit --quiet --message Train
git clone --quiet . ../clone
(cd ../clone && dvc pull)
diff -r data/raw ../clone/data/raw
diff -r models ../clone/models
echo "All checks passed."
