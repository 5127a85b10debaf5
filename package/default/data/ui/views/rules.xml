<form version="1.1">
  <label>Rules</label>
  <description>The searches that rulegen deployed, and how much each alerts.</description>
  <fieldset submitButton="false">
    <input type="time" token="time">
      <label>Time</label>
      <default>
        <earliest>-24h</earliest>
        <latest>now</latest>
      </default>
    </input>
  </fieldset>
  <row>
    <panel>
      <title>Alerts by rule</title>
      <chart>
        <search>
          <query>`rulegen_alerts` search_name="rulegen - *" | timechart count by search_name</query>
          <earliest>$time.earliest$</earliest>
          <latest>$time.latest$</latest>
        </search>
        <option name="charting.chart">column</option>
        <option name="charting.chart.stackMode">stacked</option>
        <option name="charting.drilldown">none</option>
      </chart>
    </panel>
  </row>
  <row>
    <panel>
      <title>Rules</title>
      <table>
        <search>
          <query>`rulegen_alerts` search_name="rulegen - *"
| stats count as alerts dc(rulegen_key) as entities by search_name
| append [| rest /servicesNS/-/-/saved/searches splunk_server=local count=0 | search title="rulegen - *"
    | eval search_name=title, enabled=if(disabled=1, "no", "yes"), explained=if(like(search, "%| rulegenexplain %"), "yes", "no")
    | fields search_name enabled explained cron_schedule]
| stats first(*) as * by search_name | fillnull value=0 alerts entities | sort 0 - alerts
| table search_name enabled explained cron_schedule alerts entities</query>
          <earliest>$time.earliest$</earliest>
          <latest>$time.latest$</latest>
        </search>
        <option name="drilldown">none</option>
      </table>
    </panel>
  </row>
</form>
